# What the OpenAPI file says of the API as a whole.
openapiOptions:
  file:
    - file: musterv1/admin.proto
      option:
        info: {title: Muster, version: v1}
        securityDefinitions:
          security:
            token: {type: TYPE_API_KEY, in: IN_HEADER, name: Authorization, description: Bearer TOKEN}
        security:
          - securityRequirement: {token: {}}
