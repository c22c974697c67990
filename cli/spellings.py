"""The command line's names for what the library's messages name in Python's terms."""

SPELLINGS = {
    "accept_changes=True": "--accept-changes",
    "classify=True": "--classify",
    "db=": "--db",
    "name=": "--name",
    "run=": "--run",
    "target=": "--target",
    "evodb.copy()": "`evodb db copy`",
    "evodb.upgrade()": "`evodb db upgrade`",
    "run.hypervolume()": "`evodb front --reference`",
    "run.replay()": "`evodb replay`",
}
