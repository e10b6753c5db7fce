// Package formats tests that all which a release stored still opens, and still means the same.
//
// Each folder testdata/releases/COMMIT was written by that commit's own code, and must never change:
//
//   - logs has logs of commands, with what each command led to. They pin the rules of Apply.
//   - site has the directories of a broker and an agent, a backup, the files that configure them, and what the release
//     listed from them. They pin the bytes on disk.
//   - fields.txt names the fields that the release's messages had, so that a comparison can leave out later ones.
//
// If a test here fails, brokers of two versions would disagree about a federation's state. Put the change behind a new
// feature level. Do not record the fixtures again.
//
// To add a release, run testdata/recorder/record.sh with its commit. The tests find the new folder by themselves.
package formats
