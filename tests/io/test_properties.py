"""Round trips of arbitrary content, and damaged files that may raise only InputError."""

import csv
import io
import random
import warnings
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cvxmetric.errors import CvxmetricWarning, InputError
from cvxmetric.io import (
    apply_recipe,
    read_distances,
    read_items,
    read_matrix,
    read_pairs,
    read_triplets,
    write_table,
)

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.text("aé字01.,;|\t\n\"'=+-@# ", min_size=1, max_size=6).map(str.strip).filter(bool)
rows = st.lists(st.tuples(names, numbers, numbers), min_size=1, max_size=6)


@seeded
@given(rows)
def test_what_is_written_is_read_back(tmp_path, rows):
    ids, x, y = zip(*rows, strict=True)
    write_table(path := tmp_path / "out.csv", ["id", "x", "y"], [x, y], ids=ids)
    items = read_items(path, id="id")
    assert tuple(items.ids) == ids
    assert items.X.T.tolist() == [list(x), list(y)]


@seeded
@given(
    rows,
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_dialect_gives_the_same_table(save, rows, marks, line_end, encoding):
    rows = [("first", 0.5, 2.0), *((name.lstrip("'") or "a", x, y) for name, x, y in rows)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=marks[0], lineterminator=line_end)
    writer.writerow(["id", "x", "y"])
    writer.writerows([name, *(repr(v).replace(".", marks[1]) for v in xy)] for name, *xy in rows)
    items = read_items(save(text.getvalue().encode(encoding)), id="id")
    assert list(items.ids) == [row[0].strip() for row in rows]
    assert items.X.tolist() == [list(row[1:]) for row in rows]


def test_a_quoted_tab_stays_in_its_id(save):
    items = read_items(save(b'id\tx\ty\nfirst\t0.5\t2.0\n"0\t0"\t0.0\t1.0\n'), id="id")
    assert list(items.ids) == ["first", "0\t0"]


SAMPLES = [
    b"id,x,y,kind\na,1.5,2,p\nb,3,NA,q\nc,4,5,p\n",
    b'"";"x";"y"\n"1";1,5;2\n"2";3;4\n',
    b"p,q,same,weight\na,b,1,2\nb,c,0,1\n",
    b"a b c\nb c a\n",
    b",A,B,C\nA,0,5,4\nB,5,0,3\nC,4,3,0\n",
    b"3\nA\nB 5\nC 4 3\n",
    b"A,B,5\nA,C,4\nB,C,3\n",
    b"0\n5 0\n4 3 0\n",
]
PIECES = [bytes([c]) for c in b",,;\t \n\n\r\"'#.-0019ea\0\xff"]
PIECES += [b"NA", b"1e999", b"1e308", b"9" * 30, b"inf", b"True", "²−\u00a0".encode(), b"", b""]


def damage(content, rng):
    for _ in range(rng.randint(1, 5)):
        at = rng.randint(0, len(content))
        content = content[:at] + rng.choice(PIECES) + content[at + rng.choice([0, 0, 1, 2, 9]) :]
    return content


@pytest.mark.parametrize("seed", range(3))
def test_damaged_files_give_only_clear_errors(save, seed):
    rng = random.Random(seed)
    items = read_items(save("id,x\na,1\nb,2\nc,4\n"), id="id")
    readers = [
        lambda path, **options: read_items(path, **options).X,
        lambda path, **options: read_items(path, label="1", one_hot=["2"], missing="impute").X,
        lambda path, **options: apply_recipe(path, items.recipe, **options).X,
        lambda path, **options: read_matrix(path, **options).values,
        lambda path, **options: read_distances(path, **options).values,
        lambda path, **options: read_pairs(path, items, **options).indices,
        lambda path, **options: read_triplets(path, items, **options).indices,
    ]
    for _ in range(100):
        path = save(damage(rng.choice(SAMPLES), rng))
        options = rng.choice([{}, {}, {}, {"header": True}, {"header": False}, {"decimal": ","}])
        for read in readers:
            with suppress(InputError), warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", CvxmetricWarning)
                result = read(path, **options)
                assert result.size
                assert np.isfinite(result).all()
