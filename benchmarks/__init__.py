"""Times Plait side by side with its peers. `docs/benchmarks.md` has the method."""

import os

# Each of these libraries otherwise reports its use to its maker, starting when it is imported.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1"
)
