"""Runs the operator of the plug-in in examples/plugin.

cc -O2 -shared -fPIC -I include examples/plugin/running_max.c -o running_max.so
python examples/use_plugin.py running_max.so
"""

import argparse
import sys

from text_models import model_file

import supple

MODEL = "records (float[n] x) => (float[n] y) { y = example.RunningMax(x) }"


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs the operator of the plug-in in examples/plugin.")
    parser.add_argument("plugin", help="the built library")
    try:
        model = supple.load(model_file(MODEL), plugins=[parser.parse_args().plugin])
    except supple.Error as error:
        sys.exit(f"error: {error}")
    print(model.run({"x": [1, 3, 2, 5, 4]})["y"].tolist())


if __name__ == "__main__":
    main()
