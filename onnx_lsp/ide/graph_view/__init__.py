"""The graph view: which boxes to show, and what to say of each. `viewer/types.d.ts` describes the JSON."""
