"""Result records in; tables, figures and a site out."""
