"""A stand-in for a simulator in any language: JSON comes in on stdin, and a score goes out."""

import json
import math
import sys

DRAG = {"tennis": 0.020, "golf": 0.005, "table tennis": 0.140}  # per metre
SPEED, GRAVITY, STEP = 30, 9.81, 0.001

genes = json.load(sys.stdin)
angle = math.radians(genes["angle"])
position, velocity, seconds = 0j, SPEED * complex(math.cos(angle), math.sin(angle)), 0.0
while position.imag >= 0:
    velocity -= (DRAG[genes["ball"]] * abs(velocity) * velocity + GRAVITY * 1j) * STEP
    position += velocity * STEP
    seconds += STEP
print(json.dumps({"fitness": position.real, "seconds_in_flight": seconds}))
