// Draws `report` (see schema.py) and `clouds`. Names reach the page only as text nodes, and plots only through plain().
"use strict";

const BLUE = "#0072b2", ORANGE = "#d55e00", GREEN = "#009e73", GREY = "#8b95a3";
const KINDS = { gps: "GPS", control: "control", check: "check", distance: "distance", rig: "the rig" };
const main = document.querySelector("main");

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Plotly reads labels as a subset of HTML.
const plain = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
const round = (value, digits = 3) => (value == null ? "–" : String(Number(value.toPrecision(digits))));
const count = (value) => value.toLocaleString("en");
const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
const column = (rows, key) => rows.map((row) => row[key]);

function card(title, note, className) {
  const section = add(main, "section", "", className);
  add(section, "h3", title);
  if (note) add(section, "p", note, "note");
  return section;
}

function problems(title, lines) {
  if (!lines.length) return;
  const list = add(card(title, "", "problem"), "ul", "", "scroll");
  for (const line of lines) add(list, "li", line);
}

function table(parent, headings, rows) {
  const element = add(add(parent, "div", "", "scroll"), "table");
  for (const [index, cells] of [headings, ...rows].entries()) {
    const row = add(element, "tr");
    for (const cell of cells) add(row, index ? "td" : "th", cell);
  }
}

function plot(parent, traces, layout) {
  const common = { height: 280, margin: { l: 55, r: 15, t: 10, b: 45 }, showlegend: false, font: { family: "system-ui" } };
  const config = { responsive: true, displayModeBar: false };
  Plotly.newPlot(add(parent, "div"), traces, { ...common, ...layout }, config);
}

const axis = (text, more) => ({ title: { text }, automargin: true, zeroline: false, ...more });

function coordinates(base64) {
  const values = new Float32Array(bytes(base64).buffer), length = values.length / 3;
  return [0, 1, 2].map((index) => values.subarray(index * length, (index + 1) * length));
}

function drawCloud(cloud, photos) {
  const points = coordinates(cloud.points), frusta = coordinates(cloud.frusta), rgb = bytes(cloud.colours);
  const color = Array.from(points[0], (_, i) => `rgb(${rgb[3 * i]},${rgb[3 * i + 1]},${rgb[3 * i + 2]})`);
  // The view frames the cameras and the bulk of the cloud, as a few far points would shrink the rest to nothing.
  const ranges = points.map((values, index) => {
    const sorted = values.slice().sort(), cameras = frusta[index].filter(Number.isFinite).sort();
    const low = Math.min(sorted[Math.floor(0.02 * sorted.length)], cameras[0]);
    const high = Math.max(sorted[Math.floor(0.98 * sorted.length)], cameras.at(-1));
    return [low - 0.15 * (high - low), high + 0.15 * (high - low)];
  });
  const sizes = ranges.map(([low, high]) => high - low), [x, y, z] = sizes.map((size) => (2 * size) / Math.max(...sizes));
  const [xaxis, yaxis, zaxis] = ranges.map((range) => ({ range, visible: false, showspikes: false }));
  const trace = ([x, y, z], style) => ({ type: "scatter3d", mode: "markers", hoverinfo: "skip", x, y, z, ...style });
  const centres = [0, 1, 2].map((index) => column(column(photos, "position"), index));
  const traces = [
    trace(points, { marker: { size: 1.6, color } }),
    trace(frusta.map((values) => Array.from(values)), { mode: "lines", line: { color: "#ff9f43", width: 2 } }),
    trace(centres, { marker: { size: 2, color: "#ff9f43" }, hoverinfo: "text", text: column(photos, "name").map(plain) }),
  ];
  const camera = { eye: { x: 0.55, y: -1.15, z: 0.75 }, center: { x: 0, y: 0, z: -0.12 } };
  const scene = { xaxis, yaxis, zaxis, aspectmode: "manual", aspectratio: { x, y, z }, dragmode: "turntable", camera };
  const section = card("Points and cameras", "Drag to orbit, scroll to zoom, right-drag to pan. Point at a camera for its name.");
  plot(section, traces, { scene, height: 520, margin: { l: 0, r: 0, t: 0, b: 0 }, paper_bgcolor: "#161b22" });
}

function drawErrors(model) {
  const x = model.error_counts.map((_, bin) => (bin + 0.5) * model.error_bin_px);
  const section = card("Reprojection errors", "The last bar holds all larger errors too.", "half");
  plot(section, [{ type: "bar", x, y: model.error_counts, marker: { color: BLUE } }], {
    xaxis: axis("pixels"), yaxis: axis("observations"), bargap: 0.05,
  });
}

function drawUncertainty(model, photos) {
  const section = card("Pose uncertainty", `One standard deviation, ${model.gauge}.`, "half");
  const text = column(photos, "name").map(plain);
  const series = (key, color, yaxis) => ({ y: column(photos, key), text, yaxis, mode: "markers", hoverinfo: "text+y", marker: { color } });
  const sigmaAxis = (text, color, domain) => axis(text, { color, domain, rangemode: "tozero", exponentformat: "power" });
  plot(section, [series("position_sigma", BLUE, "y"), series("rotation_sigma_deg", GREEN, "y2")], {
    xaxis: axis("photo", { anchor: "y2" }),
    yaxis: sigmaAxis(model.frame.unit === "m" ? "position σ (m)" : "position σ", BLUE, [0.55, 1]),
    yaxis2: sigmaAxis("rotation σ (°)", GREEN, [0, 0.45]),
  });
}

function drawCalibration(cameras) {
  const section = card("Calibration", "With one standard deviation. Focal lengths and principal points are in pixels.");
  const parameter = (camera, name, index) => {
    const sigma = camera.sigmas[index], value = camera.params[index];
    if (!sigma) return `${name} ${round(value, 6)}${sigma === 0 ? " (fixed)" : ""}`;
    const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(sigma)), 0), 12);
    return `${name} ${value.toFixed(decimals)} ± ${sigma.toFixed(decimals)}`;
  };
  table(section, ["Camera", "Photos", "Size", "Model", "Parameters"], cameras.map((camera, index) => [
    `${index} ${camera.device}`, camera.photos, `${camera.width}×${camera.height}`, camera.model,
    camera.names.map((name, index) => parameter(camera, name, index).replaceAll(" ", "\u00a0")).join(",  "),
  ]));
  if (cameras.length < 2) return;
  const first = (key) => cameras.map((camera) => camera[key][0]);
  plot(section, [{ y: first("params"), error_y: { array: first("sigmas") }, mode: "markers", marker: { color: BLUE } }], {
    xaxis: axis("camera", { type: "category" }), yaxis: axis("focal length (px)"), height: 220,
  });
}

const blundersFirst = (rows) => rows.slice().sort((a, b) => b.flagged - a.flagged || !a.reason - !b.reason);

function drawResiduals({ residuals, rms_m }) {
  if (!residuals.length) return;
  const rms = Object.entries(rms_m).map(([kind, value]) => `${KINDS[kind]} ${round(value)} m`).join(", ");
  const section = card("GPS, control and distances", `The model minus the measurement. RMS without blunders: ${rms}.`);
  const kept = residuals.filter((row) => !row.flagged && row.kind !== "distance");
  const traces = [["east", BLUE], ["north", GREEN], ["up", GREY]].map(([name, color], index) => ({
    name, type: "bar", marker: { color }, y: column(column(kept, "residual_m"), index),
    hovertext: kept.map((row) => plain(`${row.name} (${KINDS[row.kind]})`)), hoverinfo: "text+y",
  }));
  const xaxis = { visible: kept.length <= 30, tickvals: [...kept.keys()], ticktext: column(kept, "name").map(plain), automargin: true };
  if (kept.length) plot(section, traces, { showlegend: true, xaxis, yaxis: axis("metres"), height: 220 });
  const verdict = (row) => (row.flagged ? "blunder, not used" : "");
  table(section, ["Name", "Kind", "East, north, up (m)", ""], blundersFirst(residuals).map((row) => [
    row.name, KINDS[row.kind], row.residual_m.map((value) => value?.toFixed(3) ?? "–").join(", "), verdict(row),
  ]));
}

function drawMarks({ marks }) {
  if (marks.length)
    table(card("Marks", "How far each mark is from where the other marks of its point put it."), ["Point", "Photo", "Error (px)", ""],
      blundersFirst(marks).map((mark) => [mark.label, mark.photo, mark.error_px?.toFixed(2) ?? "–", mark.reason ? `not used: ${mark.reason}` : ""]));
}

function drawModel(model, index) {
  const photos = report.photos.filter((photo) => photo.model === index), { frame } = model;
  if (report.models.length > 1) add(main, "h2", `Model ${index}, in ${model.folder}`);
  const summary = add(main, "section"), figures = add(summary, "div", "", "figures");
  for (const [label, value] of [
    ["photos", `${model.photos} of ${report.photos.length}`], ["points", count(model.points)],
    ["photos a point", round(model.observations / model.points)], ["mean error", `${round(model.error_px, 2)} px`],
    ["median point σ", model.point_sigma == null ? "–" : `${round(model.point_sigma, 2)}${frame.unit === "m" ? " m" : ""}`],
    ["scale", frame.scaled_by ? `metres, by ${KINDS[frame.scaled_by]}` : "arbitrary"],
    ...(model.rig_frames ? [["frames of a rig", count(model.rig_frames)]] : []),
    ...(model.has_rolling_shutter ? [["shutter", "rolling"]] : []),
  ]) add(add(figures, "div", label), "b", value);
  if (frame.origin) {
    const { latitude_deg, longitude_deg, height_m } = frame.origin;
    const inSystem = frame.crs_accuracy_m ? `, and to ${round(frame.crs_accuracy_m, 2)} m in ${frame.crs}` : "";
    add(summary, "p", `Axes are east, north and up from ${latitude_deg.toFixed(7)}°, ${longitude_deg.toFixed(7)}°, ${height_m.toFixed(2)} m. ` +
      `The site as a whole is placed to about ${round(frame.accuracy_m, 2)} m${inSystem}.`, "note");
  }
  if (frame.grid_origin) add(summary, "p", `Axes are those of the control points' grid, from ${frame.grid_origin.join(", ")}.`, "note");
  problems("Weak links", column(model.weak_links, "advice"));
  drawCloud(clouds[index], photos);
  drawErrors(model);
  drawUncertainty(model, photos);
  drawCalibration(model.cameras);
  drawResiduals(model);
  drawMarks(model);
}

function drawMatches() {
  const { pairs, photos } = report, both = (a, b) => [...column(pairs, a), ...column(pairs, b)];
  const labels = pairs.map(([a, b, matches]) => `${plain(photos[a].name)}<br>${plain(photos[b].name)}<br>${matches} matches`);
  const size = Math.min(Math.max(280 / photos.length, 2), 40), range = [-0.5, photos.length - 0.5];
  const colorbar = { thickness: 10, tickvals: [1, 2, 3, 4], ticktext: ["10", "100", "1000", "10000"], title: { text: "matches", side: "right" } };
  const links = {
    type: pairs.length > 3000 ? "scattergl" : "scatter", mode: "markers", x: both(0, 1), y: both(1, 0), text: [...labels, ...labels], hoverinfo: "text",
    marker: { symbol: "square", size, color: both(2, 2).map(Math.log10), cmin: 1, cmax: 4, colorscale: "Viridis", reversescale: true, colorbar },
  };
  const rows = [...photos.keys()].filter((row) => photos[row].left_out);
  const leftOut = {
    mode: "markers", x: rows, y: rows, text: rows.map((row) => `${plain(photos[row].name)} (left out)`), hoverinfo: "text",
    marker: { symbol: "x", size: Math.min(Math.max(size, 6), 14), color: ORANGE },
  };
  const side = (more) => axis("photo", { showgrid: false, constrain: "domain", tickformat: "d", dtick: Math.ceil(photos.length / 8), ...more });
  const section = card("Match graph", "A gap along the diagonal is a break in a sequence. A cross is a photo left out.", "half");
  plot(section, [links, leftOut], { height: 360, xaxis: side({ range }), yaxis: side({ range: range.slice().reverse(), scaleanchor: "x" }) });
}

function drawTimes() {
  const x = Object.values(report.seconds), y = Object.keys(report.seconds);
  const section = card("Time", `${round(x.reduce((sum, each) => sum + each, 0))} s in the run that wrote this.`, "half");
  plot(section, [{ type: "bar", orientation: "h", x, y, marker: { color: BLUE } }], {
    height: 360, xaxis: axis("seconds"), yaxis: { autorange: "reversed", automargin: true },
  });
}

problems("No model", report.failure ? [report.failure] : []);
problems("Warnings", report.warnings);
const leftOut = report.photos.filter((photo) => photo.left_out);
if (leftOut.length)
  table(card("Photos left out", "", "problem"), ["Photo", "Reason and remedy"], leftOut.map((photo) => [photo.name, photo.left_out]));
report.models.forEach(drawModel);
drawMatches();
drawTimes();
table(card("Photos"), ["", "Name", "Model", "Camera", "Keypoints", "Points", "Error (px)", "Position σ", "Rotation σ (°)"],
  report.photos.map((photo, row) => [
    row, photo.name, photo.model ?? "left out", photo.camera ?? "–", count(photo.keypoints), count(photo.observations),
    ...[photo.error_px, photo.position_sigma, photo.rotation_sigma_deg].map((value) => round(value, 2)),
  ]));
