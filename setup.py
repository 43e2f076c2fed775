"""Tags the wheel for every Python 3. All else is in pyproject.toml."""

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel


class AnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # setuptools would run a set of tags, as `make wheel` gives, together into one.
        return "py3", "none", self.plat_name if self.plat_name_supplied else super().get_tag()[2]


setup(cmdclass={"bdist_wheel": AnyPython})
