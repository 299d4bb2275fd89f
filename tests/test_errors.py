from mcfit.cli import as_flag
from mcfit.errors import argument, spelled


def test_an_argument_is_named_as_its_caller_knows_it():
    def names():
        return [argument("prior_only"), argument("values", "tau"), argument("at", "t", "0:9:5")]

    with spelled(as_flag):
        assert names() == ["--prior-only", "--value tau=...", "--at t=0:9:5"]
    assert names() == ["`prior_only`", 'values={"tau": ...}', 'at={"t": ...}']
