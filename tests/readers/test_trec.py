import pytest

from amzn_match.errors import UserError
from amzn_match.readers.judgments.trec import read_qrels, read_queries, read_run, write_run


def test_queries_may_have_a_header_and_blank_lines(tmp_path):
    (tmp_path / "q").write_bytes("\ufeffid\tquery\r\nq1\tnull\r\n\r\nq2\t\r\n".encode())
    assert read_queries(str(tmp_path / "q")) == {"q1": "null", "q2": ""}


def test_queries_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "q").write_text('"q1"\t"24"" door"\tchecked\nq2\t"a" or "b"\n')
    assert read_queries(str(tmp_path / "q")) == {"q1": '24" door', "q2": '"a" or "b"'}


def test_a_run_keeps_ids_with_spaces_in_one_field(tmp_path):
    write_run(tmp_path / "run", [("q", [("a b", 2.0), ("c", 1.0), ("d", 1.0)])], "t")
    assert read_run(str(tmp_path / "run")) == ({"q": ["a%20b", "c", "d"]}, [])


@pytest.mark.parametrize(
    ("reader", "content"),
    [
        (read_queries, "q1\ta\nq2 b\n"),
        (read_queries, "q1\ta\nq1\tb\n"),
        (read_qrels, "q1 0 a 1\nq1 0 b high\n"),
        (read_run, "q1 Q0 a 1 2.0 t\nq1 Q0 b 2 nan t\n"),
    ],
)
def test_errors_name_the_line(tmp_path, reader, content):
    (tmp_path / "f").write_text(content)
    with pytest.raises(UserError, match="f, line 2"):
        reader(str(tmp_path / "f"))
