"""Every job, written once. `import facemill` offers these functions, and commands and flows call them.

Libraries are imported inside the functions, so that `import facemill` and `facemill --help` start at once.
"""
