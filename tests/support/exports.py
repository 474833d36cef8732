"""An audited dataset, people's edits to its tables, and what an export of it holds."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2

import hilum

from builders import encoded, film, put, read_rows, write_rows

FILMS = 16


def labelled_films(folder):
    """Two films for each invented patient. `copy.jpg` repeats film 0, and `disputed.jpg` film 2 with another label."""
    files = {f"Zzinvented{number // 2}/{number}.png": number for number in range(FILMS)}
    rows = [
        f"{path},{'sick' if number % 4 > 1 else 'normal'},MRN77{number // 2},{'AP' if number % 2 else 'PA'}"
        for path, number in files.items()
    ]
    rows += ["copy.jpg,normal,MRN770,PA", "disputed.jpg,normal,MRN771,PA"]
    files |= {"copy.jpg": encoded(film(0), ".jpg"), "disputed.jpg": encoded(film(2), ".jpg")}
    return put(folder, files | {"labels.csv": "\n".join(["path,label,patient,view", *rows])})


@dataclass
class Audited:
    dataset: Path
    audit: Path
    out: Path

    @classmethod
    def of(cls, dataset, folder, **options):
        hilum.audit(dataset, out=folder / "audit", checks="duplicates", **options)
        return cls(dataset, folder / "audit", folder / "export")

    def copied(self, folder):
        dataset = shutil.copytree(self.dataset, folder / self.dataset.name)
        return Audited(dataset, shutil.copytree(self.audit, folder / "audit"), folder / "export")

    def export(self, **options):
        return hilum.export(self.dataset, **{"audit": self.audit, "out": self.out} | options)

    def edit(self, table, path, /, **cells):
        rows = read_rows(self.audit / table)
        write_rows(self.audit / table, [row | cells if row["path"] == path else row for row in rows])

    def add_flag(self, line):
        with open(self.audit / "flags.csv", "a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def delete_flags(self, path):
        lines = (self.audit / "flags.csv").read_text().splitlines(keepends=True)
        (self.audit / "flags.csv").write_text("".join(line for line in lines if not line.startswith(f"{path},")))

    def images(self):
        return {row["path"]: row for row in read_rows(self.audit / "images.csv")}

    def left_out(self):
        return {row["path"]: row["reason"] for row in read_rows(self.audit / "left_out.csv")}

    def metadata(self):
        """Each row by its file's path in the export."""
        tables = {table.parent.name: read_rows(table) for table in self.out.glob("*/metadata.csv")}
        return {f"{split}/{row['file_name']}": row | {"split": split} for split in tables for row in tables[split]}

    def exported(self):
        """Each original's row of metadata.csv."""
        rows = self.metadata()
        return {row["path"]: rows[row["file"]] for row in read_rows(self.audit / "exported.csv")}

    def picture(self, path):
        row = self.exported()[path]
        return cv2.imread(str(self.out / row["split"] / row["file_name"]), cv2.IMREAD_UNCHANGED)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fill_columns(table, **cells):
    """Gives every row those cells, as a user would in a spreadsheet."""
    return write_rows(table, [row | cells for row in read_rows(table)])
