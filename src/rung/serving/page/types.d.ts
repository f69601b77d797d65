type Level = string | number | boolean;
type Value = string | number | boolean | null;

interface Column {
  name: string;
  kind: "number" | "category" | "date" | "vector" | "text" | "image";
  values?: string[];
  typical?: number;
}

interface Target {
  target: string;
  levels: Level[];
}

/** What `GET /model` gives. */
interface Model extends Target {
  targets?: Target[];
  kind: "table" | "text" | "image" | "mixed";
  columns: Column[];
  coverage: number | null;
  referral: { at_least: Level | null; at_most?: Level; condition?: string; sensitivity: number } | null;
  has_reasons: boolean;
  fingerprint: string;
  limits: { body_bytes: number; rows: number };
  another_source: { rows: number; share: number; ordinary_reviews: string[] };
}

interface Picture {
  column: string;
  image: string;
  heat_map?: string;
}

/** One of the predictions of `POST /predict`. */
interface Result {
  [key: string]: unknown;
  prediction: Level | null;
  expected: number;
  doubt: number;
  lower?: Level;
  upper?: Level;
  error?: string;
  review?: string;
  refer?: boolean;
  reasons?: string;
  pictures?: Picture[];
  /** With several targets, the result as the server gave it. */
  whole?: Result;
}

/** A choice without which a file cannot be read, or is read in a way that may be wrong. */
interface Question {
  name: string;
  text: string;
  options: [value: string, label: string][];
}

/** What `POST /read` gives. */
interface Sheet {
  header: string[];
  identifier: string | null;
  inputs: Record<string, string>;
  rows: { number: number; cells: string[]; values: Record<string, Value>; error: string }[];
  questions: Question[];
  notes: string[];
  files?: { name: string; content: string }[];
}

interface Photo {
  file: File;
  /** With any folders that it was dropped in. */
  path: string;
  /** Dropped before, so that it serves a list but gets no row of its own. */
  isRepeat?: boolean;
  owner?: Batch;
}

interface Row {
  /** As a spreadsheet shows it. */
  number: number;
  cells: string[];
  /** The model's inputs. An image is the name of its file. */
  values: Record<string, Value>;
  photos: Record<string, Photo>;
  /** Why it cannot be sent for grading. */
  fault: string;
  lacksPhoto?: boolean;
  result?: Result;
  warnings?: string[];
  /** The place on the scale of the person's grade. */
  decision?: number;
  /** The same for the targets that are not shown. */
  decisions?: (number | undefined)[];
}

/** The rows of one file, the loose photographs, or the form's cases. */
interface Batch {
  kind: "file" | "photos" | "form";
  name: string;
  header: string[];
  identifier: string | null;
  rows: Row[];
  file?: File;
  answers: Record<string, string>;
  questions: Question[];
  notes: string[];
  problem: string;
  isStopped: boolean;
  isUnsaved: boolean;
}
