from docs import type_matrix


def test_the_documented_matrix_is_the_one_that_the_code_gives():
    assert type_matrix.PAGE.read_text(encoding="utf-8") == type_matrix.page(), "run `make docs`"
