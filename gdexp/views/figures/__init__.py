"""The figures, as Plotly dictionaries that the report shows and Matplotlib draws for print."""
