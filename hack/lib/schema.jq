# A JSON Schema for editors, from the CRD of $kind.

def strict:
  if .properties then .properties |= map_values(strict) | .additionalProperties = false
  elif .items then .items |= strict
  elif .additionalProperties then .additionalProperties |= strict
  elif .["x-kubernetes-int-or-string"] or .["x-kubernetes-preserve-unknown-fields"] then .type = ["string", "number"]
  else . end
  | with_entries(select(.key | test("^(x-kubernetes-|format$)") | not));

(.[].spec | select(.names.kind == $kind)) as $crd
| $crd.versions[0] as $version
| {
    "$schema": "http://json-schema.org/draft-07/schema#",
    title: $crd.names.kind,
    description: $version.schema.openAPIV3Schema.description,
    type: "object",
    required: ["apiVersion", "kind", "metadata", "spec"],
    additionalProperties: false,
    properties: {
      apiVersion: {const: "\($crd.group)/\($version.name)"},
      kind: {const: $crd.names.kind},
      metadata: {type: "object"},
      spec: ($version.schema.openAPIV3Schema.properties.spec | strict),
      status: {type: "object"}
    }
  }
