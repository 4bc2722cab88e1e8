"""What `./dev` and `./plait` do: set up the toolchain, then build, test, lint and package."""
