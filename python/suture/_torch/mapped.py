"""Loads a TorchScript archive without reading its weights: each storage is a range of the file, mapped into memory.

PyTorch's usual loader reads every storage. Its loader for a module inside a `torch.package` takes storages from the
caller instead, so the rest of the archive is copied into the layout of a package.
"""

import mmap
import os
import pickletools
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

import torch
from torch import _C as jit

#: The offset and the length in the file of some entries, by their names.
Records = dict[str, tuple[int, int]]

MODULE_ID = "0"


class MappedArchive:
    def __init__(self, path: str, records: Records) -> None:
        self.path, self.records = path, records
        with open(path, "rb") as file:
            # It is read-only because suture takes the weights from the file, and would miss a change to them.
            self.mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.storages = jit.DeserializationStorageContext()
        #: The offset in the file of each storage, by its address.
        self.offsets: dict[int, int] = {}
        for name, (offset, length) in records.items():
            storage = torch.frombuffer(self.mapping, dtype=torch.uint8, count=length, offset=offset)
            self.storages.add_storage(storage_key(name), storage)
            self.offsets[storage.data_ptr()] = offset

    def load(self, unit: Any) -> Any:
        with TemporaryFile() as package:
            self.write_package(package)
            package.seek(0)
            reader = jit.PyTorchFileReader(package)
            return jit._import_ir_module_from_package(unit, reader, self.storages, torch.device("cpu"), MODULE_ID)

    def write_package(self, file: IO[bytes]) -> None:
        # Python's zipfile would refuse an archive that PyTorch wrote without checksums.
        archive = jit.PyTorchFileReader(os.fsencode(self.path))
        with ZipFile(file, "w") as package:
            for name in archive.get_all_records():
                if name not in self.records and (new_name := name_in_package(name)):
                    data = archive.get_record(name)
                    package.writestr(f"package/{new_name}", with_own_keys(data) if name == "constants.pkl" else data)


def storage_key(name: str) -> str:
    """`data/0` and `constants/0` both have the key `0` in their pickles, but a package has only one set of keys."""
    return name.removeprefix("data/")


def name_in_package(name: str) -> str | None:
    """None for an entry that loading does not read."""
    if name.startswith(("data/", "constants/")):
        return f".data/{storage_key(name)}"
    if name.startswith("code/"):
        return f".data/ts_code/{name}"
    if name in ("data.pkl", "constants.pkl"):
        return f".data/ts_code/{MODULE_ID}/{name}"
    return name if name in ("version", ".data/version") else None


def with_own_keys(constants: bytes) -> bytes:
    """Changes each storage's key in `constants.pkl` to its `storage_key`. The pickle is only disassembled, not run."""
    opcodes = list(pickletools.genops(constants))
    starts = [start for _, _, start in opcodes]
    pieces = [constants[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    # For each opcode but those that write the memo: its position, and its text if it pushes a string.
    steps: list[tuple[int, str | None]] = []
    memo: dict[Any, str | None] = {}
    for index, (opcode, argument, _) in enumerate(opcodes):
        if opcode.name in ("BINPUT", "LONG_BINPUT"):
            memo[argument] = steps[-1][1]
            continue
        text = argument if opcode.name == "BINUNICODE" else None
        if opcode.name in ("BINGET", "LONG_BINGET") and (text := memo[argument]) is not None:
            # The memo may hold a key that has been changed, where the same string is now meant as something else.
            pieces[index] = pickled(text)
        if opcode.name == "BINPERSID":
            # It follows the opcodes for the key, the device, the number of elements, and the end of their tuple.
            position, key = steps[-4]
            if key is None:
                raise RuntimeError("a storage in constants.pkl has no key")
            pieces[position] = pickled(storage_key(f"constants/{key}"))
        steps.append((index, text))
    return b"".join(pieces)


def pickled(text: str) -> bytes:
    encoded = text.encode(errors="surrogatepass")
    return b"X" + len(encoded).to_bytes(4, "little") + encoded
