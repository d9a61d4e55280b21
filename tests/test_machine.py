import pytest

from tiepoint.machine import usable_cpus, usable_memory_bytes

GIB = 1 << 30
V1 = {
    "proc/self/cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/unseen/from/inside\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": f"{GIB}\n",
    "sys/fs/cgroup/memory/job/step/memory.limit_in_bytes": "9223372036854771712\n",
}
V2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/cpu.max": "100000 100000\n",
    "sys/fs/cgroup/job/memory.max": "max\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/job/step/memory.max": f"{GIB}\n",
}


@pytest.mark.parametrize("files", [V1, V2])
def test_the_tightest_limit_of_any_enclosing_group_holds(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert (usable_cpus(tmp_path), usable_memory_bytes(tmp_path)) == (1, GIB)


def test_without_groups_the_whole_machine_is_used(tmp_path):
    assert usable_cpus(tmp_path) >= usable_cpus() >= 1
    assert usable_memory_bytes(tmp_path) >= usable_memory_bytes() > GIB / 4
