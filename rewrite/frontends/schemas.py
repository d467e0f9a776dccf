"""Message classes for the formats that no maintained package describes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_classes(proto: Path) -> Callable[[str], Any]:
    """A function from a message's full name to its class.

    It uses the descriptor that `make schemas` compiles beside the .proto file. The pool is private, so the real
    framework can be imported in the same process.
    """
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(proto.with_suffix(".binpb").read_bytes()).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
