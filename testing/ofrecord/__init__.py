"""OneFlow's records. OneFlow 0.9.0 wrote the parts in `sample`, and computed `oneflow.npz` from their first pictures.

The four parts hold the ids 0, 1, 2; 10, 11; 20, 21; and 30. Sequences of ids in these tests are also OneFlow's, unless
they are shuffled.
"""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample")
IDS = [0, 1, 2, 10, 11, 20, 21, 30]
