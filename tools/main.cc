#include "tools/cli.h"

int main(int argc, char** argv) { return plait::RunCli(argc, argv); }
