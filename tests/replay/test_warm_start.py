from streamconf.monitor import key_text
from streamconf_connectors.replay.log_file import LogFile
from streamconf_connectors.replay.warm_start import read_warm_start


def test_it_has_the_last_usable_rows_of_each_key_with_the_keys_fields(tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("a,b,p,y\nx|y,,0,1\nx,y,0,2\nx,y,0,3\nx,y,0,inf\nx,y,,5\nx,y,0,\nx,y,0,oops\n")

    def read(*key):
        log = LogFile(file=file, prediction=["p"], actual="y", key=key)
        records, unusable = read_warm_start(log, ["m"], window=1, most=10)
        assert unusable == 4
        return [(key_text(each.key), each.actual) for each in records]

    assert read("a", "b") == [(r"x\|y|", 1), ("x|y", 3)]
    assert read("a") == [(r"x\|y", 1), ("x", 3)]
    assert read() == [(None, 3)]
