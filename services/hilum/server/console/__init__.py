"""The pages that people work in. They read through `app/`, and change things only through the HTTP API."""
