"""Runs one `a3c` command for each line of input, so that the tests pay for importing torch once."""

import io
import json
import os
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import a3c.training  # noqa: F401 (while the cluster starts)
    from a3c.cli import main

    for line in sys.stdin:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            try:
                status = main(json.loads(line))
            except (Exception, SystemExit):
                status = -1
                traceback.print_exc()
        print(json.dumps([status, out.getvalue(), err.getvalue()]), file=replies, flush=True)
