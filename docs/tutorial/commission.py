"""Commissions `trimtab control` on a room that a PI thermostat already controls."""

import json
import sys
from subprocess import PIPE, Popen
from typing import Any

from room import Room

SHADOW_SAMPLES = range(200)
FROZEN_SAMPLES = range(500, 600)

room = Room()
room.element, room.temperature = 35.0, 22.0  # The plant is in service, at its target.
integral, power, last_status = 35.0, 35.0, ""
command = ["trimtab", "control", *sys.argv[1:]]
with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as control:
    assert control.stdin and control.stdout
    for sample in range(700):
        target = 23 if 400 <= sample < 550 else 22
        if sample not in FROZEN_SAMPLES:
            reading = room.measure()
        integral = min(max(integral + 0.3 * (target - reading), 0), 100)
        thermostat = min(max(integral + 4 * (target - reading), 0), 100)

        line: dict[str, Any] = {"y": reading, "r": target, "u": power, "u_baseline": thermostat}
        print(json.dumps(line | {"report": sample in (199, 499)}), file=control.stdin, flush=True)
        reply = json.loads(control.stdout.readline())

        power = thermostat if sample in SHADOW_SAMPLES else reply["u"][0]
        room.heat(power)

        status = "shadow mode" if sample in SHADOW_SAMPLES else reply["status"]
        if status != last_status:
            last_status = status
            print(f"sample {sample}: {status}, {room.temperature:.1f} degrees")
        if "gains" in reply:
            gain, error = reply["gains"][0][0], reply["gain_standard_errors"][0][0]
            estimate = "not detected" if error is None else f"{gain:.3f} ± {error:.3f}"
            print(f"sample {sample}: gain {estimate}")
print(f"end: {room.temperature:.1f} degrees")
