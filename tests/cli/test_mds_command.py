from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform


def test_europe_equals_r(run):
    outcome = run("mds eurodist.csv --json --out map.csv")
    found = outcome.json
    assert (found["method"], found["status"], found["ids"][0]) == ("mds", "optimal", "Athens")
    np.testing.assert_allclose(found["eigenvalues"], [19538377.0895, 11856555.334])
    np.testing.assert_allclose(np.abs(found["embedding"][0]), [2290.27467963, 1798.80292809])
    np.testing.assert_allclose(found["goodness_of_fit"], [0.753754315508, 0.867913429648])
    np.testing.assert_allclose(pd.read_csv("map.csv", index_col="id"), found["embedding"])
    assert "--correction cailliez" in outcome.err


def test_correction_equals_r(run):
    outcome = run("mds eurodist.csv --correction cailliez --dims 3 --json")
    assert outcome.json["constant"] == pytest.approx(2132.6784952)
    assert np.shape(outcome.json["embedding"]) == (21, 3)
    assert outcome.err == ""


def test_csv_on_standard_output_moves_the_report_aside(run, refused):
    assert "2290.3" in run("mds eurodist.csv").out
    outcome = run("mds eurodist.csv --out -")
    assert outcome.frame.shape == (21, 2)
    assert "Proved optimal" in outcome.err
    assert "standard output" in refused("mds eurodist.csv --out - --json")


def test_a_table_of_features_keeps_every_row(run):
    Path("t.csv").write_text("id,x,y\na,0,0\nb,3,0\nc,NA,1\nd,0,4\n")
    found = run("mds t.csv --distance euclidean --out -").frame
    assert found.loc["c"].isna().all()
    np.testing.assert_allclose(pdist(found.dropna()), [3, 4, 5])
    assert run("mds t.csv --distance manhattan --dims 1 --json").json["ids"] == ["a", "b", "d"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--distance euclidian", "Did you mean 'euclidean'?"),
        ("--distance cosine", "lines 2 and 3"),
        ("--drop x", "--distance"),
        ("--distance euclidean --dims 9", "--dims"),
    ],
)
def test_bad_requests_name_the_cause(refused, flags, message):
    Path("t.csv").write_text("id,x,y\na,0,0\nb,3,0\nd,0,4\n")
    assert message in refused(f"mds t.csv {flags}")


@pytest.mark.parametrize("form", ["square", "triangle", "list"])
def test_a_missing_distance_is_completed_on_request(run, refused, form):
    points = np.random.default_rng(0).normal(size=(8, 2))
    D = pd.DataFrame(squareform(pdist(points)), list("abcdefgh"), list("abcdefgh"))
    D.loc["b", "e"] = D.loc["e", "b"] = np.nan
    if form == "square":
        D.to_csv("d.csv")
    elif form == "list":
        D.stack().dropna().to_csv("d.csv", header=False)
    else:
        rows = (",".join([name, *map(str, D.iloc[i, : i + 1])]) for i, name in enumerate(D))
        Path("d.csv").write_text("\n".join(rows))
    assert "--complete" in refused("mds d.csv")
    found = run("mds d.csv --complete --json").json
    embedding = np.array(found["embedding"])[np.argsort(found["ids"])]
    np.testing.assert_allclose(pdist(embedding), pdist(points), atol=1e-3)
