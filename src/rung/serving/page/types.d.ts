type Level = string | number | boolean;
type Value = string | number | boolean | null;
/** A level's place on its scale, or null for no grade. */
type Grade = number | null;

// What the server gives.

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

/** From `GET /model`. */
interface Model extends Target {
  targets?: Target[];
  kind: "table" | "text" | "image" | "mixed";
  columns: Column[];
  coverage: number | null;
  referral: { at_least: Level | null; at_most?: Level; condition?: string; sensitivity: number } | null;
  has_reasons: boolean;
  fingerprint: string;
  limits: { body_bytes: number; rows: number };
  another_source: { rows: number; share: number };
  download_columns: string[];
}

interface Picture {
  column: string;
  image: string;
  heat_map?: string;
}

/** The model's grade of one target. Levels are places on its scale. */
interface Verdict {
  level: number;
  expected: number;
  chances: number[];
  range: number[];
  doubt: number;
  reasons: [name: string, effect: number][] | null;
}

/** From `POST /predict?page=true`. */
interface Result {
  error: string;
  review: string;
  /** Unlike what the model learnt from, and not merely hard or long. */
  isStrange: boolean;
  refer: boolean;
  grades: Verdict[];
  /** Under the model's `download_columns`. */
  cells: Value[];
  numbers: Record<string, number>;
  pictures: Picture[];
  warnings?: string[];
}

/** A choice without which a file cannot be read, or is read in a way that may be wrong. */
interface Question {
  name: string;
  text: string;
  options: [value: string, label: string][];
}

interface SheetRow {
  /** As a spreadsheet shows it. */
  number: number;
  /** Among the rows of its file. Several ratings of one JSON record share a number. */
  place: number;
  cells: string[];
  /** The model's inputs. An image is the name of its file. */
  values: Record<string, Value>;
  fault: string;
  /** For each target, the person's grade that the file holds. */
  recorded: Grade[];
  /** In a download, the paths and digests of the photographs that the row had. */
  gradedOn: string;
}

/** What a batch's table looks like. */
interface Layout {
  header: string[];
  /** The same names, as a download has them. */
  written: string[];
  identifier: string | null;
  gradeColumns: string[];
  days: Record<string, (number | null)[]>;
  separator: string;
  decimal: string;
}

/** From `POST /read`. */
interface Sheet extends Layout {
  isDownload: boolean;
  /** The whole file is one essay. */
  isText: boolean;
  rows: SheetRow[];
  questions: Question[];
  notes: string[];
  files?: { name: string; content: string }[];
}

// What the page holds. Nothing in it is ever changed: each event makes a new State.

/** A file that was brought in. */
interface Arrival {
  readonly file: File;
  /** With any folders that it was dropped in. */
  readonly path: string;
  /** Of its content. */
  readonly digest: string;
  /** The drops and archives that it came in, numbered as they came. */
  readonly drops: readonly number[];
}

type Photo = Arrival;

interface List extends Arrival {
  readonly id: string;
  readonly answers: Readonly<Record<string, string>>;
  readonly sheet?: Sheet;
  /** Those that the browser had when it came. */
  readonly earlier?: Work["decisions"];
  readonly problem: string;
}

/** One of the form's cases. */
interface Entry {
  readonly id: string;
  readonly values: Record<string, Value>;
  readonly photos: Record<string, Photo>;
}

interface Decision {
  readonly level: Grade;
  /** The grades that it has replaced. A file that holds one of those is an older copy. */
  readonly was: readonly number[];
}

/** All that the person has said, by keys that show no input. */
interface Work {
  readonly decisions: ReadonlyMap<string, Decision>;
  /** The digest of the photograph that a cell means. Or else "not", and those that it does not. */
  readonly choices: ReadonlyMap<string, string>;
  readonly removed: ReadonlyMap<string, true>;
}

interface Edit {
  readonly part: keyof Work;
  readonly key: string;
  readonly before: unknown;
  readonly after: unknown;
}

interface Step {
  readonly edits: readonly Edit[];
  /** Such as "the grade of Ann". */
  readonly name: string;
  readonly stop?: Stop;
  readonly target?: number;
  /** The person was taken on to the next target or case. */
  readonly goesOn?: boolean;
}

/** How to find a row again. If a list takes it over, only its key stays. */
interface Stop {
  readonly id: string;
  readonly key: string;
}

interface Open {
  /** The rows as they were listed, so that a decision does not reorder them. */
  readonly tour: readonly Stop[];
  readonly place: number;
  readonly target: number;
  readonly typed: string;
  /** The inputs whose photographs are on the screen. */
  readonly seen: string;
}

interface View {
  readonly filter: string;
  readonly search: string;
  readonly sorted: number;
  readonly sign: number;
  readonly page: number;
}

interface State extends Work {
  readonly model: Model;
  readonly lists: readonly List[];
  readonly photos: readonly Photo[];
  readonly entries: readonly Entry[];
  /** By the rows' `inputs`. */
  readonly results: ReadonlyMap<string, Result>;
  /** The digests of photographs that a retake replaces. */
  readonly spoilt: ReadonlySet<string>;
  readonly past: readonly Step[];
  readonly future: readonly Step[];
  readonly open?: Open;
  // The next four name batches by their ids.
  readonly shown: string;
  readonly views: ReadonlyMap<string, View>;
  /** With the reason, unless the person has stopped it. */
  readonly stopped: ReadonlyMap<string, string>;
  readonly unsaved: ReadonlySet<string>;
  /** About the latest drop or download. */
  readonly remark: string;
  readonly dismissed: ReadonlySet<string>;
}

// What follows from a State.

/** A cell that names a photograph. */
interface Slot {
  readonly key: string;
  readonly list: List;
  readonly row: SheetRow;
  readonly column: string;
  readonly cell: string;
}

interface Match {
  readonly photo?: Photo;
  /** Where there is doubt, those that could be meant. */
  readonly options: readonly Photo[];
  /** The other cells that could mean those. */
  readonly rivals: readonly Slot[];
  /** This cell, and the same one in downloads of its list. */
  readonly slots: readonly Slot[];
  /** Every photograph of that name. */
  readonly namesakes: readonly Photo[];
}

interface Row extends SheetRow {
  readonly id: string;
  readonly name: string;
  /** Of the case. Decisions are kept under it. */
  readonly key: string;
  /** A digest of all that the model is given. */
  readonly inputs: string;
  readonly photos: Readonly<Record<string, Photo>>;
  readonly matches: readonly { slot: Slot; match: Match; options: readonly Photo[]; isInDoubt: boolean }[];
}

/** The rows of one file, the loose photographs, the essays' files, or the form's cases. */
interface Batch extends Layout {
  readonly id: string;
  readonly kind: "file" | "photos" | "texts" | "form";
  readonly name: string;
  readonly lists: readonly List[];
  readonly rows: readonly Row[];
}
