"""Reading the text files and tables that come with a corpus."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from fedaudio import UserError

Row = TypeVar("Row", bound=BaseModel)


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from error


def read_table(path: Path, row_type: type[Row]) -> list[Row]:
    """A CSV's rows, as published or as a spreadsheet saves them.

    Each field of `row_type` is read from the column that has its alias, or else its name. The first
    field identifies a row: an exact repeat counts once, and a contradiction is an error.
    """
    columns = [field.alias or name for name, field in row_type.model_fields.items()]
    rows: dict[str, Row] = {}
    for line, cells in _records(path, columns):
        try:
            row = row_type.model_validate(cells)
        except ValidationError as error:
            fault = error.errors()[0]
            raise UserError(
                f"{path}, line {line}: {fault['loc'][0]} is {fault['input']!r}. {fault['msg']}."
            ) from error
        key = cells[columns[0]]
        if rows.setdefault(key, row) != row:
            raise UserError(f"{path}, line {line}: {key} is listed earlier with other values.")
    return list(rows.values())


def _records(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the wanted cells of each row below the header that is not blank."""
    lines = read_lines(path)
    try:
        header_line, delimiter, header = _find_header(path, lines, columns)
        places = {column: header.index(column.casefold()) for column in columns}
        for line, text in enumerate(lines[header_line:], start=header_line + 1):
            cells = _cells(text, delimiter)
            if not any(cells):
                continue
            if len(cells) <= max(places.values()) or any(cells[len(header) :]):
                raise UserError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}.")
            yield line, {column: cells[place] for column, place in places.items()}
    except csv.Error as error:
        raise UserError(f"{path}: not readable as CSV ({error})") from error


def _find_header(path: Path, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every column: its number, its delimiter and its names in lower case."""
    wanted = {column.casefold() for column in columns}
    for line, text in enumerate(lines, start=1):
        for delimiter in ",;\t":
            header = _cells(text.casefold(), delimiter)
            if wanted.issubset(header):
                return line, delimiter, header
    raise UserError(
        f"{path}: no row names the columns {', '.join(columns)}, with commas, semicolons or tabs between."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    # A line at a time, so that a stray quote cannot swallow the rows below it.
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
