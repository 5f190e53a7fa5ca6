//! Features and todos: reading every form users bring, and writing them back unharmed.
