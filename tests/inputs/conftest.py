import textwrap

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file into an empty working directory. Its first line is the one after the opening quotes."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content.removeprefix("\n")).encode() if is_text else content)
        return name

    return write


@pytest.fixture
def read(write):
    """Write one source and read it."""
    from accelres.inputs.reading import read_inputs

    return lambda content, name="requirements.txt", **options: read_inputs([write(name, content)], **options)


@pytest.fixture
def refusal(read):
    """The error that a source ends in, as `place: cause => next step`."""
    from accelres.model.errors import InputError

    def refusal(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return f"{caught.value} => {caught.value.hint}"

    return refusal
