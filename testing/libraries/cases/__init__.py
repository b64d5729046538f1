"""Programs that use the libraries. They run in the workers, where `import torch` gives either side."""
