"""Time each of 20 calls of `generate`, on PyTorch and on torchshim in turn, to show pauses after the first.

    TORCHSHIM_CACHE_DIR= python stalls.py whisper distilgpt2 --torch-python A --shim-python B
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import numpy as np

CALLS, TOKENS = 20, 32


def generate(name):
    """The seconds and the tokens of each call. Every prompt has its own length, and every recording its own sound."""
    import torch  # pylint: disable=import-outside-toplevel
    import transformers as hf  # pylint: disable=import-outside-toplevel

    data, seconds, replies = np.random.default_rng(0), [], []
    model = (hf.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny") if name == "whisper"
             else hf.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"))
    for _ in range(CALLS):
        given = (data.standard_normal((1, 80, 3000), dtype=np.float32) if name == "whisper"
                 else data.integers(1000, 20000, (1, data.integers(8, 40))))
        start = time.perf_counter()
        replies.append(model.generate(torch.from_numpy(given), min_new_tokens=TOKENS, max_new_tokens=TOKENS).tolist())
        seconds.append(time.perf_counter() - start)
    return seconds, replies


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=("whisper", "distilgpt2"))
    parser.add_argument("--torch-python", default=sys.executable)
    parser.add_argument("--shim-python", default=sys.executable)
    parser.add_argument("--alone", action="store_true", help="run in this process, and print a JSON line")
    args = parser.parse_args()
    for name in args.names:
        if args.alone:
            print(json.dumps(generate(name)))
            continue
        (theirs, expected), (ours, actual) = (
            json.loads(subprocess.run([*command, __file__, name, "--alone"], capture_output=True, text=True,
                                      check=True).stdout.splitlines()[-1])
            for command in ([args.torch_python], [args.shim_python, "-m", "torchshim", "run"]))
        ratios = [one / other for one, other in zip(ours, theirs)]
        print(f"{name}: of PyTorch's time ({statistics.median(theirs):.2f} s), the first call takes {ratios[0]:.2f}, "
              f"the slowest after it {max(ratios[1:]):.2f} and the median one {statistics.median(ratios):.2f}; tokens",
              "same" if expected == actual else "DIFFER")


if __name__ == "__main__":
    main()
