import os
import random
import stat
import subprocess

from muster._folder import list_folder
from support import Case, write

FOLDERS = ["", "a/", "a/a/", "a/b/", "b/", "b/a/b/", "b/line\nbreak/"]
NAMES = ["c", "c.py", "#d", "{c,e}", "e f", "c ", " c", "c\n", "[", "!c"]
PARTS = [
    "a", "b", "c", "*", "**", "*.py", "c*", "?", "[ab]", "[!a]", "[^a]", "[a-c].py", r"\#d", "#d", "{c,e}", r"e\ f",
    "[", r"\[", r"c\ ", " c", r"\!c",
]


def listed(folder):
    return sorted(entry.name for entry in list_folder(folder, 1 << 20, 1000) if not stat.S_ISDIR(entry.mode))


class GitTest(Case):
    def setUp(self):
        self.top = self.folder({folder + name: "" for folder in FOLDERS for name in NAMES})
        subprocess.run(["git", "init", "--quiet", "--template=", self.top], check=True)

    def compare(self, outer, inner):
        write(self.top, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
        command = ["git", "-C", self.top, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        names = os.fsdecode(subprocess.check_output(command)).split("\0")[:-1]
        self.assertEqual(listed(self.top), sorted(names), (outer, inner))

    def test_negations_and_nested_files(self):
        self.compare(["*.py", "!a"], [])
        self.compare(["*", "!*/", "!*.py"], [])
        self.compare(["a/", "!a/c"], ["!c.py"])
        self.compare(["a/*", "!a/b"], ["!c"])
        self.compare(["a/**", "!a/b/", "!**/c"], [])
        self.compare(["*.py", "b"], ["!/c.py", "!b/", "c"])
        self.compare(["a[!x]*", "[/[!a]"], [])
        self.compare(["/", "!", "c\\", "**/"], [])

    def test_random_rules(self):
        draw = random.Random(1)

        def line():
            glob = "/".join(draw.choices(PARTS, k=draw.choice([1, 1, 2, 3])))
            return draw.choice(["", "", "!", "/", "!/"]) + glob + draw.choice(["", "", "/", " "])

        for _ in range(300):
            self.compare([line() for _ in range(draw.randrange(6))], [line() for _ in range(draw.randrange(6))])


class FolderTest(Case):
    def test_ignore_files_count_with_or_without_a_repository(self):
        folder = self.folder({
            ".gitignore": "\ufeff*.pt\r\n/data/\r\n.env \r\n", ".musterignore": "!small.pt\nnotes\n".encode("utf-16"),
            "big.pt": "", "small.pt": "", "data/x": "", "src/data/y": "", ".env": "", "src/notes": "", "lib/.git": "",
        })
        wanted = [".gitignore", ".musterignore", "small.pt", "src/data/y"]
        self.assertEqual(listed(folder), wanted)
        write(folder, {"src/w.pt": "", "data/w.pt": ""})
        self.assertEqual(listed(folder / "src"), ["data/y", "notes", "w.pt"])
        write(folder, {".git/HEAD": ""})
        self.assertEqual(listed(folder), wanted)
        self.assertEqual(listed(folder / "src"), ["data/y"], "the repository's rules hold below its top")
        self.assertEqual(listed(folder / "data"), ["w.pt", "x"], "a folder that is asked for is not left out")

    def test_a_folder_past_a_limit_names_its_largest_parts(self):
        half = bytes(1 << 19)
        folder = self.folder({"data/a": half, "data/b": half, "model.pt": half, "train.py": "pass"})
        with self.refused("WorkdirTooLarge", "1.0 MiB; its largest parts are data (1.0 MiB), model.pt (512.0 KiB), "):
            listed(folder)
        write(folder, {f"env/{number}": "" for number in range(1000)})
        with self.refused("WorkdirTooLarge", "1,000 files; its largest parts are env (998 files), data (3 files)"):
            listed(folder)
