"""Asks the embedded model to read a digit. Usage: classify.py [ADDRESS]"""

import sys

import numpy as np
import octavo

DRAWING = """
..####..
.....#..
....##..
..#####.
...##...
...#....
..##....
..#.....
"""

image = np.array([[16 * (mark == "#") for mark in row] for row in DRAWING.split()], np.float32)
with octavo.Client(*sys.argv[1:2], timeout=10) as client:
    outputs = client.infer("digits", {"image": image.reshape(1, 1, 8, 8)})
print(outputs["logits"].argmax())
