import numpy as np
import pytest
from damage import damaged
from scenes import make_scene

import tiepoint as tp
from tiepoint.formats.ply import read_ply_points

HEADER = """ply
format {} 1.0
comment any words
element camera 1
property float focal
element vertex 2
property uchar red
property double z
property float32 y
property short x
element face 1
property list uchar int vertex_indices
end_header
"""


@pytest.mark.parametrize(("shift", "precision"), [(0, b"float x"), (6.4e6, b"double x")])
def test_a_cloud_keeps_its_millimetres(rng, shift, precision, tmp_path):
    scene = make_scene(rng).transformed(np.column_stack([np.eye(3), [shift] * 3]))
    tp.write_scene(scene, tmp_path / "cloud.ply")
    assert precision in (tmp_path / "cloud.ply").read_bytes()
    np.testing.assert_allclose(read_ply_points(tmp_path / "cloud.ply"), scene.points, atol=1e-6, rtol=0)


def files():
    yield (HEADER.format("ascii") + "9\n7 3 2 1\n\n7 6 5 4\n3 0 1 1\n").replace("\n", "\r\n").encode()
    for encoding, order in ("binary_little_endian", "<"), ("binary_big_endian", ">"):
        rows = np.array([(7, 3, 2, 1), (7, 6, 5, 4)], ",".join(order + code for code in ("u1", "f8", "f4", "i2")))
        yield HEADER.format(encoding).encode() + bytes(4) + rows.tobytes() + bytes(13)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", list(files()), ids=["ascii", "little", "big"])
def test_other_layouts_are_read_and_damage_is_an_input_error(rng, content, tmp_path):
    path, refusals = tmp_path / "cloud.ply", 0
    path.write_bytes(content)
    assert read_ply_points(path).tolist() == [[1, 2, 3], [4, 5, 6]]
    for place in range(len(content)):
        for other in content[:place], content[:place] + rng.bytes(1) + content[place + 1 :], damaged(content, rng):
            path.write_bytes(other)
            try:
                assert read_ply_points(path).shape[1] == 3
            except tp.InputError:
                refusals += 1
    assert refusals > len(content)
