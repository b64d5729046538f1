"""Every inert name, by module, in a file for each topic. A module without a file is made from its entry."""

import importlib
import pkgutil

from torchshim._inert.makers import Table

TABLE: Table = {}

for _topic in pkgutil.iter_modules(__path__):
    for _module, _names in importlib.import_module(f"torchshim._inert.tables.{_topic.name}").TABLE.items():
        TABLE.setdefault(_module, {}).update(_names)
