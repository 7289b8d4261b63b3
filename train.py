"""The same as `dlmf train`. Try: python train.py model=dual_lmf dataset=demo"""

import sys

from dlmf.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
