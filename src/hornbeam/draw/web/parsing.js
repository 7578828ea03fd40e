// Parse an entered value as the CLI parses a cell: see data/text/. Ambiguous input is rejected.

const UNSEEN_LEVEL = -1;
const MICROSECONDS_PER_SECOND = 1e6;

/** @typedef {{cell?: number, remark?: string}} ParseResult `cell` is undefined if parsing failed. */

/**
 * @param {Column} column
 * @param {string} text
 */
function isMissingToken(column, text) {
  if (!text || column.missingWords.includes(text)) return true;
  return column.usualMissingWords.includes(text.toLowerCase()) && !(column.levels && text === "Na");
}

/**
 * @param {Column} column
 * @param {string} rawText
 * @returns {ParseResult}
 */
function parseLevel(column, rawText) {
  const exactMatch = column.codes.find(([level]) => level === rawText);
  if (exactMatch) return { cell: exactMatch[1] ?? NaN };
  const text = rawText.trim();
  if (isMissingToken(column, text)) return { cell: NaN, remark: text && "taken for a missing value" };
  const normalized = text.normalize("NFC").split(/\s+/).join(" ");
  const folded = normalized.normalize("NFKC").toLowerCase();
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text) && !/^0\d/.test(text) && text.length <= 15;
  const normalizedMatch =
    (column.foldedCodes.length ? column.codes.slice(0, column.levels).find(([level]) => level === normalized) : undefined) ??
    column.foldedCodes.find(([level]) => level === folded) ??
    column.numberCodes.find(([number]) => isNumber && number === Number(text));
  if (normalizedMatch && normalizedMatch[1] !== null)
    return { cell: normalizedMatch[1], remark: `read as ${column.codes[normalizedMatch[1]][0]}` };
  // JavaScript has no equivalent of Python's case folding for some letters, such as ß.
  if (/[^ -~]/.test(folded) && folded.toUpperCase() !== folded) return { remark: "choose one of the listed levels" };
  return { cell: UNSEEN_LEVEL, remark: "a level that training never saw" };
}

/**
 * @param {Column} column
 * @param {string} text
 * @param {Patterns} patterns
 */
function parseNumber(column, text, patterns) {
  if (column.decimal === "." && !column.isScaled && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text)) return Number(text);
  let normalized = text
    .normalize("NFKC")
    .trim()
    .replace(/[−–]/g, "-")
    .replace(/^\((.+)\)$/, "-$1")
    .replace(/^([^-]+)-$/, "-$1");
  if (/^\D*[1-9]\d{0,2}(?:[ '’]\d{3})+(?:\D|$)/.test(normalized)) normalized = normalized.replace(/[ '’](\d{3})/g, "$1");
  const parts = new RegExp(patterns.parts).exec(normalized)?.groups;
  if (!parts) return NaN;
  const unit = `${parts.before ?? ""}${parts.after ?? ""}`.trim();
  const [pointValue, commaValue] = /** @type {const} */ ([".", ","]).map((decimal) => {
    if (!new RegExp(patterns[decimal]).test(parts.digits)) return NaN;
    const digits = parts.digits.replaceAll(decimal === "." ? "," : ".", "").replace(decimal, ".");
    return Number(parts.sign + parts.inner + digits.replace(/^inf.*/i, "Infinity") + (unit === "%" ? "e-2" : ""));
  });
  const value = column.decimal === "," && !Number.isNaN(commaValue) ? commaValue : pointValue;
  const hasThousands = pointValue !== commaValue && Math.abs(value) === Math.max(Math.abs(pointValue), Math.abs(commaValue));
  const matchesUnit = column.unit === null || unit === column.unit || (!unit && (!column.isScaled || value === 0));
  return matchesUnit && (column.groupsThousands || !hasThousands) ? value : NaN;
}

/**
 * @param {Record<string, string | undefined>} parts
 * @param {number} maxHour
 */
function parseTimeOfDay({ hour = "0", minute = "0", second = "0", fraction = "", half }, maxHour) {
  const hours = half ? (Number(hour) % 12) + (half === "pm" ? 12 : 0) : Number(hour);
  if (hours > maxHour || Number(minute) > 59 || Number(second) > 59) return NaN;
  return ((hours * 60 + Number(minute)) * 60 + Number(second)) * MICROSECONDS_PER_SECOND + Number(fraction.padEnd(6, "0").slice(0, 6));
}

/**
 * @param {Column} column
 * @param {string} text In lower case.
 * @param {Patterns} patterns
 */
function parseDate(column, text, patterns) {
  const parts = new RegExp(patterns.date).exec(text.replace(new RegExp(patterns.month), "1 $1$4 $2$3"))?.groups;
  if (!parts || Boolean(parts.zone) !== column.hasZone) return NaN;
  const { a, b, c, mark } = parts;
  const yearIsFirst = /^\d{4}/.test(a);
  const [aIsName, bIsName] = [a, b].map((part) => /^[a-z]/.test(part));
  let year = yearIsFirst ? Number(a) : c.length === 4 ? Number(c) : NaN;
  if (!yearIsFirst && c.length === 2 && (mark === "/" || aIsName || bIsName || (a.length === 2 && b.length === 2))) {
    year = column.firstYear + ((((Number(c) - column.firstYear) % 100) + 100) % 100);
  }
  const [dayFirst, monthFirst] = [false, true].map((preferMonthFirst) => {
    const monthIsFirst = !yearIsFirst && (aIsName || (preferMonthFirst && !bIsName && !mark.startsWith(".")));
    const monthText = monthIsFirst ? a : b;
    const month = Number(Object.hasOwn(patterns.months, monthText) ? patterns.months[monthText] : monthText) - 1;
    const day = Number(yearIsFirst ? c : monthIsFirst ? b : a);
    const date = new Date(Date.UTC(year, month, day));
    return date.getUTCFullYear() === year && date.getUTCMonth() === month && year < 9999 ? date.getTime() * 1000 : NaN;
  });
  const offset = (Number(parts.zone_hours ?? 0) * 60 + Number(parts.zone_minutes ?? 0)) * 60 * MICROSECONDS_PER_SECOND;
  const elapsed = parseTimeOfDay(parts, 24) - (parts.sign === "-" ? -offset : offset);
  if (column.dateOrder) return (column.dateOrder === "dmy" ? dayFirst : monthFirst) + elapsed;
  if (Number.isNaN(dayFirst)) return monthFirst + elapsed;
  return Number.isNaN(monthFirst) || monthFirst === dayFirst ? dayFirst + elapsed : NaN;
}

/**
 * @param {Column} column
 * @param {string} rawText
 * @param {Patterns} patterns
 * @returns {ParseResult}
 */
export function parseCell(column, rawText, patterns) {
  if (column.levels) return parseLevel(column, rawText);
  const text = rawText.trim();
  if (isMissingToken(column, text)) return { cell: NaN, remark: text && "taken for a missing value" };
  const lowercase = text.normalize("NFKC").toLowerCase();
  let cell;
  if (column.kind === "time") {
    const parts = new RegExp(patterns.clock).exec(lowercase)?.groups;
    cell = parts ? parseTimeOfDay(parts, 23) : NaN;
  } else if (column.kind.startsWith("date")) cell = parseDate(column, lowercase, patterns);
  else cell = parseNumber(column, text, patterns) * (column.kind === "duration" ? MICROSECONDS_PER_SECOND : 1);
  if (Number.isNaN(cell)) return { remark: `cannot be read; write it ${column.hint.replace(/^such as/, "like")}` };
  if (column.missingNumbers.includes(cell)) return { cell: NaN, remark: "taken for a missing value" };
  return { cell, remark: column.kind === "number" && String(cell) !== text ? `read as ${cell}` : "" };
}
