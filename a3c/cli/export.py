"""`a3c export` writes a trained policy as ONNX or as C."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR", help="a run folder, or one of its checkpoints")
    parser.add_argument("--out", required=True, metavar="FILE", help="the file to write, which ends in .onnx or .c")
    parser.add_argument("--agent", metavar="NAME", help="many agents: the one whose policy to write")


def run(args: argparse.Namespace) -> int:
    from a3c.serving.export import export_policy

    signature = export_policy(args.run_dir, args.out, args.agent)
    print(f"Wrote {args.out}")
    for side, values in signature.items():
        for name, description in values.items():
            print(f"  {side.removesuffix('s'):<8}{name}: {description}")
    return 0
