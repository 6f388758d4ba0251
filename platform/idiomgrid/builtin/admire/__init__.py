"""AdMIRe: put five pictures in order of how well they show a compound as a sentence uses it."""
