import importlib.util

# These are all marked `full`, and cannot even be imported outside the peers' environment.
collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["torch_*_test.py"]
