import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mindread as mr
from mindread.files import store
from mindread.files.store import read_result, write_result


def tree_of(labels=("a", "b")):
    draws = np.random.default_rng(0).random((2, 50, len(labels)))
    coords = {"chain": [0, 1], "draw": np.arange(50), "participant": np.array(labels, object)}
    posterior = xr.Dataset({"attention": (("chain", "draw", "participant"), draws)}, coords)
    data = xr.Dataset({"kept": ("row", [True, False]), "time": ("row", [1, 2], {"units": "seconds"})})
    return xr.DataTree.from_dict({"posterior": posterior, "constant_data": data})


@settings(max_examples=10)
@given(st.lists(st.text(), min_size=1, max_size=4, unique=True))
@example(["", "NA", "1", "1.0", "../x", "=1+1", " a ", "魚"])
@example(["a\0", "\udc80"])
def test_a_result_comes_back_as_it_was(tmp_path_factory, labels):
    folder, tree = tmp_path_factory.getbasetemp(), tree_of(labels)
    write_result(folder / "model.nc", tree, "fit", {"seed": np.int64(3), "bounds": np.eye(2), "names": labels})
    kind, loaded, stored = read_result(folder)
    assert (kind, stored) == ("fit", {"seed": 3, "bounds": [[1, 0], [0, 1]], "names": labels})
    assert loaded.attrs == {"format_version": 2, "mindread_version": mr.__version__}
    for name in tree.children:
        xr.testing.assert_identical(loaded[name].to_dataset(), tree[name].to_dataset())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_it(tmp_path):
    import arviz

    write_result(tmp_path / "model.nc", tree_of(), "fit", {})
    opened = arviz.from_netcdf(tmp_path / "model.nc")
    np.testing.assert_array_equal(opened.posterior["attention"], tree_of()["posterior"]["attention"])


def test_damage_anywhere_is_noticed(tmp_path):
    path = tmp_path / "model.nc"
    write_result(path, tree_of(), "fit", {})
    whole = path.read_bytes()
    flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole) - 100, 397)]
    foreign = bytes(tree_of().to_netcdf(engine="h5netcdf"))
    for content in [*flips, whole[:-200], whole[:100], b"", pickle.dumps({"kind": "fit"}), foreign]:
        path.write_bytes(content)
        with pytest.raises(mr.MindreadError, match="damaged"):
            read_result(path)


def test_a_newer_format_another_kind_or_a_huge_claim_says_so(tmp_path):
    path = tmp_path / "model.nc"
    with pytest.raises(mr.MindreadError, match="No such file"):
        read_result(tmp_path)
    write_result(path, tree_of(), "fit", {}, store.FORMAT_VERSION + 1)
    with pytest.raises(mr.MindreadError, match=r"format 4.*Upgrade"):
        read_result(path)
    write_result(path, tree_of(), "fit", {})
    with pytest.raises(mr.MindreadError, match='kind "fit"'):
        mr.load(path)

    import h5netcdf

    with h5netcdf.File(path, "w") as file:
        file.attrs.update(kind="fit", format_version=1, settings="{}")
        file.dimensions = {"voxel": 2**33}
        file.create_variable("weights", ("voxel",), "f8", chunks=(1024,))
    with pytest.raises(mr.MindreadError, match="claims 64 GiB"):
        read_result(path)


def test_saving_replaces_only_a_result_that_is_as_it_was_saved(tmp_path):
    path = tmp_path / "model.nc"
    path.touch()
    for kind in ("first", "second"):
        write_result(path, tree_of(), kind, {})
        assert read_result(path).kind == kind
    (tmp_path / "link").symlink_to(path)
    for content in (b"id,group\n", bytes(tree_of().to_netcdf(engine="h5netcdf")), b"!" + path.read_bytes()[1:]):
        path.write_bytes(content)
        for name in (path, tmp_path / "link"):
            with pytest.raises(mr.MindreadError, match="never overwritten"):
                write_result(name, tree_of(), "fit", {})
        assert path.read_bytes() == content
    for name in ("fit.csv", "fit.pkl", "fit.html", "fit.nc.gz"):
        with pytest.raises(mr.MindreadError, match=r"End the name with \.nc"):
            write_result(tmp_path / name, tree_of(), "fit", {})
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["link", "model.nc"]
