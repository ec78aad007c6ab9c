"""Uses the installed package, and prints the paths of the libraries that the process has loaded.

Arguments: a shard's URL, and the modules to import, in order. The working directory has the
server's certificate, and the pixels that the shard's images must have.
"""

import importlib
import re
import sys
from pathlib import Path

url, *names = sys.argv[1:]
modules = {name: importlib.import_module(name) for name in names}
shardfeed, np = modules["shardfeed"], importlib.import_module("numpy")
assert Path(shardfeed.__file__).is_relative_to(sys.prefix), shardfeed.__file__

expected = np.load("pixels.npy")
(batch,) = shardfeed.Loader(url, batch_size=1, transform="wav | audio(16000, 1)", ca_file="cert")
assert batch["wav"].shape == (1, 16000) and abs(batch["wav"][0, 8000] - 0.5) < 1e-3
for field in ("jpg", "png", "webp"):
    assert np.abs(batch[field][0].astype(int) - expected).max() <= 4, field

if "torch" in modules:
    assert modules["torch"].from_numpy(batch["png"]).sum() == expected.sum()
if "PIL.Image" in modules:
    assert np.abs(np.asarray(modules["PIL.Image"].open("a.jpg"), int) - expected).max() <= 4

print(*set(re.findall(r"/.*\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.M)), sep="\n")
