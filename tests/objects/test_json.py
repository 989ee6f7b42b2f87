"""JSONValue keeps what it does not change."""

import pytest


def test_numbers_stay_as_they_were_written(dsh):
    numbers = '"a":1.10,"b":1e999,"c":[12345678901234567890123.5,0.0000001,-0.0]'
    dsh.write("in.json", f"{{{numbers}}}")
    script = "host | file in.json | as-json | with-field d $(json | new-integer 1) | contents"
    assert dsh.output(script) == f'{{{numbers},"d":1}}'


def test_a_whole_number_is_an_integer_however_it_is_written(dsh):
    script = "json | with-contents '[12.0, 1e23, 9007199254740993.0]' | as-array | as-integer"
    assert dsh.output(script).split() == ["12", str(10**23), "9007199254740993"]


@pytest.mark.parametrize("number", ["1.0000000000000000001", "1e999999999", "1e-999999999", "1e" + "9" * 30])
def test_other_numbers_are_not(failure, number):
    assert "is a number, not an integer" in failure(f"json | with-contents {number} | as-integer")
