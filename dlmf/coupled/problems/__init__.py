"""What `dlmf decompose` adds to the library: problem files, the data files they name, and a run's outputs."""
