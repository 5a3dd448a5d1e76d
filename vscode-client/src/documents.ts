// Which documents the server is for, and the URIs that it knows them by.

import { type TextDocument, Uri, workspace } from "vscode";

export const SECTION = "onnx-lsp";
export const LANGUAGE = "onnxtxt";
/** A binary model shown as text. The server sees the `file:` URI with the same path. */
export const BINARY_SCHEME = "onnx-model";

const HOST_LANGUAGES = ["python", "c", "cpp", "markdown"];
// Only decides when to start the server, which then finds the text itself.
const SIGN_OF_ONNX =
  /parse_(?:model|graph|function|node)|from_onnx_text|ir_version\s*:|opset_import\s*:|R"ONNX\(|(?:```|~~~)[ \t{.]*onnx/i;

export const MODELS = ["file", "untitled", BINARY_SCHEME].map((scheme) => ({ scheme, language: LANGUAGE }));

export function hosts(): typeof MODELS {
  if (workspace.getConfiguration(SECTION).get("embedded") === false) return [];
  return HOST_LANGUAGES.flatMap((language) => ["file", "untitled"].map((scheme) => ({ scheme, language })));
}

export function isModel(document: TextDocument): boolean {
  return matches(MODELS, document);
}

export function mayHoldModels(document: TextDocument): boolean {
  return matches(hosts(), document) && SIGN_OF_ONNX.test(document.getText());
}

function matches(filters: typeof MODELS, { uri, languageId }: TextDocument): boolean {
  return filters.some(({ scheme, language }) => scheme === uri.scheme && language === languageId);
}

export function fileOf(uri: Uri): Uri {
  return uri.scheme === BINARY_SCHEME ? uri.with({ scheme: "file" }) : uri;
}

export function toServer(uri: Uri): string {
  return fileOf(uri).toString();
}

export function fromServer(text: string): Uri {
  const uri = Uri.parse(text);
  return uri.scheme === "file" && /\.onnx$/i.test(uri.path) ? uri.with({ scheme: BINARY_SCHEME }) : uri;
}
