import os
import random
import stat
import subprocess
import warnings

from muster._folder import list_folder
from support import Case, write

FOLDERS = ["", "a/", "a/a/", "a/b/", "b/", "b/a/b/", "b/line\nbreak/"]
NAMES = ["c", "c.py", "#d", "{c,e}", "e f", "c ", " c", "c\n", "[", "!c"]
PARTS = [
    "a", "b", "c", "*", "**", "*.py", "c*", "?", "[ab]", "[!a]", "[^a]", "[a-c].py", r"\#d", "#d", "{c,e}", r"e\ f",
    "[", r"\[", r"c\ ", " c", r"\!c", "[[:lower:]]", "[![:digit:]b]*", "e[[:space:]]f", "[:alpha:]",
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Some rules leave everything out.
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

    def test_musterignore_has_the_last_word_at_any_depth(self):
        folder = self.folder({
            ".musterignore": ".*ignore\n!keep.pt\nbig", "sub/.gitignore": "*.pt\n!big",
            "sub/keep.pt": "", "sub/other.pt": "", "sub/big": "",
        })
        self.assertEqual(listed(folder), ["sub/keep.pt"])

    def test_the_exclude_file_of_the_repository_counts(self):
        top = self.folder({
            "main/.git/info/exclude": "*.key", "main/.gitignore": "!public.key", "main/public.key": "",
            "main/src/a.key": "", "main/src/b": "", "main/.git/worktrees/w/commondir": "../..\n",
            "linked/.git": "gitdir: ../main/.git/worktrees/w\n", "linked/a.key": "", "linked/b": "",
        })
        self.assertEqual(listed(top / "main"), [".gitignore", "public.key", "src/b"])
        self.assertEqual(listed(top / "main/src"), ["b"])
        self.assertEqual(listed(top / "linked"), ["b"])

    def test_a_folder_of_which_all_is_left_out_gets_a_warning(self):
        with self.assertWarnsRegex(UserWarning, "all its files are left out"):
            listed(self.folder({".gitignore": "*.py", "src/a.py": ""}))

    def test_a_folder_past_a_limit_names_its_largest_parts(self):
        half = bytes(1 << 19)
        folder = self.folder({"data/a": half, "data/b": half, "model.pt": half, "train.py": "pass"})
        with self.refused("WorkdirTooLarge", "1.0 MiB; its largest parts are data (1.0 MiB), model.pt (512.0 KiB), "):
            listed(folder)
        write(folder, {f"env/{number}": "" for number in range(1000)})
        with self.refused("WorkdirTooLarge", "has stopped; its largest parts are env (998 files), data (3 files)"):
            listed(folder)
