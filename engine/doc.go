// Package engine runs trials and decides verdicts.
//
// A [Runner] takes a [Case] through one lifecycle, whatever it was written in:
//
//	fixture → set-up → mounts → agent turn ⇄ gateway → checks → evidence → clean-up
//
// A [Host] supplies the agent, and a [Check] turns [Evidence] into a [Result].
// Each trial ends as a [Record], and [Decide] turns an arm's records into its
// verdict. Users meet this package when they write a host or a check; evals
// themselves are run by package sevrotest.
package engine
