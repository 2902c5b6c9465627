"""Reproduce Lei's and Leeb's model selection experiments, with plots."""

from command_line import read_options

from streamconf.extras import needs_extra


def main():
    out, small = read_options(__doc__, "selection-plots")
    with needs_extra("examples"):
        import leeb
        import lei_diabetes
        import lei_shao
        import lei_tables
    for experiment in (lei_tables, lei_diabetes, lei_shao, leeb):
        experiment.main(out, small)
    print(f"\nThe plots are in {out}")


if __name__ == "__main__":
    main()
