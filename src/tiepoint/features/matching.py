"""Choosing which pairs to match, in rounds that follow the growing graph.

Every candidate is first screened on its most salient features, at under a fiftieth of the cost of matching it.
Each photo then gets its most promising neighbours, and the graph gets the links that shorten it, which close loops.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.features.shortlist import shortlist
from tiepoint.features.verification import (
    WEAK_LINK_MATCHES,
    cameras_for_rays,
    count_agreeing_matches,
    match_pair,
    strengthened,
)
from tiepoint.geometry.graphs import best_at_each_node, component_labels, heaviest_forest, neighbour_sets
from tiepoint.parallel import imap, run_ranges
from tiepoint.photos.photo import Photo
from tiepoint.progress import Progress, silent
from tiepoint.scene.matches import Features, Pair

Edge = tuple[int, int]

SCREENED_SHARE, MIN_SCREENED, MAX_SCREENED = 1 / 8, 512, 1024  # of a photo's features
NEIGHBOURS = 8  # verified pairs sought for each photo
MIN_VOTES, MIN_SHORTCUT_VOTES = 4, 8  # from screening; unrelated photos get a few by chance
RETRIES = 3  # in each round, for a photo or a group that is cut off, whatever the votes
ACROSS_GROUPS = 24  # further candidates for each photo of the job, while some are cut off
MIN_TRIANGLES = 2
NEAR_IN_ORDER, FEW_FEATURES = 2, 1500
MAX_ROUNDS = 5
PAIRS_PER_BATCH = 64


def match_photos(
    photos: Sequence[Photo],
    features: Sequence[Features],
    *,
    known: Mapping[Edge, Pair] | None = None,
    on_pairs: Callable[[list[Pair]], None] = lambda pairs: None,
    match_edges: Callable[[list[Edge]], Iterable[Pair]] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Pair]:
    """The verified pairs. `known` results are reused; new ones, failures too, go to `on_pairs` in batches.

    `match_edges` may run `match_edge` elsewhere than on this machine's threads.
    """
    salient = [most_salient(each) for each in features]
    candidates = shortlist(photos, [each.descriptors for each in salient], np.random.default_rng(seed))
    votes = _screen(list(map(tuple, candidates.tolist())), salient)
    tried: dict[Edge, Pair] = {}
    match_edges = match_edges or partial(imap, partial(match_edge, photos, features, seed))
    for _ in range(MAX_ROUNDS):
        if not (chosen := _choose(votes, tried, len(photos))):
            break
        tried |= {edge: known[edge] for edge in chosen if known and edge in known}
        missing = [edge for edge in chosen if edge not in tried]
        total, batch = len(tried) + len(missing), []
        for pair in match_edges(missing):
            tried[pair.first, pair.second] = pair
            batch.append(pair)
            progress("Matching", len(tried), total)
            if len(batch) == PAIRS_PER_BATCH or len(tried) == total:
                on_pairs(batch)
                batch = []
        further = _two_steps_apart(tried, len(photos)) | _across_groups(tried, len(photos), seed)
        votes |= _screen(sorted(further - votes.keys()), salient)
    return [pair for _, pair in sorted(tried.items()) if len(pair.matches)]


def match_edge(photos: Sequence[Photo], features: Sequence[Features], seed: int, edge: Edge) -> Pair:
    size_px = max(photos[each].longest_side for each in edge)
    given = features[edge[0]], features[edge[1]], size_px, seed, cameras_for_rays(photos[edge[0]], photos[edge[1]])
    pair = match_pair(edge, *given)
    # Where features abound, the few that match are the distinct ones, and guiding would add repeated structure.
    is_bare = min(len(each.keypoints) for each in given[:2]) < FEW_FEATURES
    return strengthened(pair, *given) if is_bare and edge[1] - edge[0] <= NEAR_IN_ORDER else pair


def most_salient(features: Features) -> Features:
    count = int(np.clip(SCREENED_SHARE * len(features.keypoints), MIN_SCREENED, MAX_SCREENED))
    return Features(features.keypoints[:count].copy(), features.descriptors[:count].copy(), features.colours[:0].copy())


def _screen(edges: list[Edge], salient: list[Features]) -> dict[Edge, int]:
    def screen(start: int, stop: int) -> dict[Edge, int]:
        return {(a, b): count_agreeing_matches(salient[a], salient[b]) for a, b in edges[start:stop]}

    return {edge: votes for part in run_ranges(screen, len(edges), grain=32) for edge, votes in part.items()}


def _as_array(edges: Sequence[Edge]) -> Integers:
    return np.array(edges, int).reshape(-1, 2)


def _links(tried: Mapping[Edge, Pair]) -> tuple[Integers, Integers]:
    """The verified pairs and their numbers of matches."""
    sizes = {edge: len(pair.matches) for edge, pair in sorted(tried.items()) if len(pair.matches)}
    return _as_array(list(sizes)), np.array(list(sizes.values()), int)


def _two_steps_apart(tried: Mapping[Edge, Pair], photo_count: int) -> set[Edge]:
    links, sizes = _links(tried)
    neighbours = neighbour_sets(links[best_at_each_node(links, sizes, NEIGHBOURS // 2)], photo_count)
    return {edge for around in neighbours for edge in combinations(sorted(around)[: 2 * NEIGHBOURS], 2)}


def _across_groups(tried: Mapping[Edge, Pair], photo_count: int, seed: int) -> set[Edge]:
    """Pairs between unlinked groups, or a sample of them. A group of lookalikes fills its own shortlists."""
    groups = component_labels(_links(tried)[0], photo_count)
    outside = np.flatnonzero(groups != np.bincount(groups).argmax())
    count = min(len(outside), ACROSS_GROUPS) * photo_count
    rows, others = np.divmod(np.random.default_rng(seed).choice(len(outside) * photo_count, count, False), photo_count)
    edges = np.sort(np.column_stack([outside[rows], others]))
    return set(map(tuple, edges[groups[outside[rows]] != groups[others]].tolist()))


def _choose(votes_of: Mapping[Edge, int], tried: Mapping[Edge, Pair], photo_count: int) -> list[Edge]:
    untried = sorted(votes_of.keys() - tried.keys())
    edges, votes = _as_array(untried), np.array([votes_of[edge] for edge in untried], int)
    links, _ = _links(tried)
    wanted = NEIGHBOURS - np.bincount(links.ravel(), minlength=photo_count)
    chosen = best_at_each_node(edges, votes, wanted) & (votes >= MIN_VOTES)

    # Groups that are not yet linked get their best chances, however slim.
    groups = component_labels(links, photo_count)[edges]
    across = np.flatnonzero(groups[:, 0] != groups[:, 1])
    chosen[across] |= best_at_each_node(groups[across], votes[across], RETRIES)
    chosen[across] |= heaviest_forest(groups[across], votes[across], photo_count)

    if tried:
        neighbours = neighbour_sets(np.concatenate([links, edges[chosen]]), photo_count)
        promising = np.count_nonzero(votes >= MIN_SHORTCUT_VOTES)
        for row in np.argsort(-votes, kind="stable")[:promising]:
            first, second = untried[row]
            if not chosen[row] and neighbours[first].isdisjoint(neighbours[second]):
                chosen[row] = True
                neighbours[first].add(second)
                neighbours[second].add(first)
    return sorted(
        {untried[row] for row in np.flatnonzero(chosen)} | _beside_weak_links(tried, photo_count) - tried.keys()
    )


def _beside_weak_links(tried: Mapping[Edge, Pair], photo_count: int) -> set[Edge]:
    """For each small pair that is in hardly a triangle, the pairs of either photo with the other's best neighbours."""
    links, sizes = _links(tried)
    neighbours = neighbour_sets(links, photo_count)
    best = neighbour_sets(links[best_at_each_node(links, sizes, RETRIES)], photo_count)
    return {
        (min(one, beside), max(one, beside))
        for first, second in links[sizes < WEAK_LINK_MATCHES].tolist()
        if len(neighbours[first] & neighbours[second]) < MIN_TRIANGLES
        for one, other in ((first, second), (second, first))
        for beside in best[other] - {one}
    }
