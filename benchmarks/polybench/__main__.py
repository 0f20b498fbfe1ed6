import sys

from benchmarks.polybench import main

main(*sys.argv[1:])
