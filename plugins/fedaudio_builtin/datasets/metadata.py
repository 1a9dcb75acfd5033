"""Reading the text files and tables that come with a corpus."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedaudio import UserError


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from error


def read_table[Row: BaseModel](path: Path, row_type: type[Row]) -> list[Row]:
    """A CSV's rows, as published or as a spreadsheet saves them.

    Each field of `row_type` is read from the column that has its alias, or else its name. The first
    field identifies a row: an exact repeat counts once, and a contradiction is an error.
    """
    columns = [field.alias or name for name, field in row_type.model_fields.items()]
    rows: dict[str, Row] = {}
    for line, cells in read_rows(path, columns):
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


def read_rows(
    path: Path, columns: Sequence[str], others: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the wanted cells of each row that is not blank.

    With `others`, every other column that has a name comes too, under that name in lower case.
    """
    lines = read_lines(path)
    try:
        header_line, delimiter, header = _find_header(path, lines, columns)
        wanted = [*columns, *filter(None, header)] if others else columns
        places = {column: header.index(column.casefold()) for column in wanted}
        if twice := [column for column in places if header.count(column.casefold()) > 1]:
            raise UserError(f"{path}, line {header_line}: two columns are named {twice[0]}.")
        needed = max(places.values()) + 1
        for line, cells in _split(path, lines, header_line, delimiter):
            if not any(cells):
                continue
            if len(cells) < needed or any(cells[len(header) :]):
                raise UserError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}.")
            # Tables that were joined end to end repeat the header.
            if any(cells[place].casefold() != header[place] for place in places.values()):
                yield line, {column: cells[place] for column, place in places.items()}
    except csv.Error as error:
        raise UserError(f"{path}: not readable as CSV ({error})") from error


def _find_header(path: Path, lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every column: its number, its delimiter and its names in lower case."""
    wanted = {column.casefold() for column in columns}
    for line, text in enumerate(lines, start=1):
        for delimiter in ",;\t":
            cells = next(csv.reader([text.casefold()], delimiter=delimiter, skipinitialspace=True))
            if wanted.issubset(header := [cell.strip() for cell in cells]):
                return line, delimiter, header
    raise UserError(
        f"{path}: no row names the columns {', '.join(columns)}, with commas, semicolons or tabs between."
    )


def _split(path: Path, lines: Sequence[str], skip: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    body = [f"{line}\n" for line in lines[skip:]]
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    start = 0
    for cells in reader:
        if reader.line_num > start + 1:
            # A quoted cell may hold line breaks, but a stray quote must not swallow the rows below it.
            try:
                list(csv.reader(body[start : reader.line_num], reader.dialect, strict=True))
            except csv.Error as error:
                raise UserError(f"{path}, line {skip + start + 1}: a quote is not closed.") from error
        yield skip + start + 1, [cell.strip() for cell in cells]
        start = reader.line_num
